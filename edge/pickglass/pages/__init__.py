"""Self-contained, printable pages. Needs Jinja2, so a station never imports it."""

import base64

import cv2
import jinja2

from pickglass.pictures import Image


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
    zoom = longest_side / max(image.shape[:2])
    size = [max(1, round(side * zoom)) for side in image.shape[1::-1]]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA) if zoom < 1 else image
    jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
