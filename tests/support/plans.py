"""Short forms of a parsed plan, to compare."""


def edges(plan):
    """What each open task waits for."""
    return {task.id: " ".join(task.depends_on) for task in plan.tasks if not task.done}


def texts(plan):
    return {task.id: task.description for task in plan.tasks}


def task(plan, id):
    return next(each for each in plan.tasks if each.id == id)


def where(plan, field):
    """The ids of the tasks that have a flag set."""
    return [each.id for each in plan.tasks if getattr(each, field)]


def warned(plan):
    return "\n".join(map(str, plan.warnings))
