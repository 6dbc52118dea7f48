"""An attached worker, and `worker.run`.

One `Loop` makes every decision, whether handlers are threads or coroutines.
"""
