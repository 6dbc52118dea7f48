"""Pages that show the work and let a person steer it. It needs the extra `planstore[web]`."""

try:
    from planstore.web.app import create_app
except ModuleNotFoundError as error:
    if error.name not in ("jinja2", "starlette"):
        raise
    raise ImportError("the pages need: pip install 'planstore[web]'", name=error.name) from None

__all__ = ["create_app"]
