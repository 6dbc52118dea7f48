"""`planstore ui`."""

import click

from planstore.cli import inputs, output
from planstore.cli.selection import Selection, actor, needing_extra


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65_535), default=0, metavar="N", help="0 takes a free one."
)
@click.pass_obj
def serve(selection: Selection, port: int) -> None:
    """Serve pages that show the work and let you steer it, on this machine only.

    It prints a link that logs one browser in.
    """
    with needing_extra("web", "this command"):
        from planstore.web import server

    store, project, user = selection.store, selection.project_if_known, actor()

    def show_link(link: str, is_first: bool) -> None:
        lead = "Open this link. It works once" if is_first else "Opened. For another browser"
        output.as_text(f"{lead}:\n  {link}")

    with inputs.kill_as_interrupt():
        server.serve(store, project.id if project else None, port, user, show_link)
