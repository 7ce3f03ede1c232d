"""Self-contained, printable pages. Needs Jinja2, so a station never imports it."""

import base64

import jinja2

from pickglass.io.pictures import Image, jpeg_bytes

JPEG_QUALITY = 88


def render(package: str, template: str, /, **values: object) -> bytes:
    """Fills `template` from the `templates` folder of `package`. It may extend "page.html" and import "parts.html"."""
    loaders = [jinja2.PackageLoader(package), jinja2.PackageLoader(__name__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values).encode(errors="backslashreplace")


def embedded(image: Image, longest_side: int = 640) -> str:
    """A picture as the `src` of an `<img>`."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg_bytes(image, longest_side, JPEG_QUALITY)).decode()
