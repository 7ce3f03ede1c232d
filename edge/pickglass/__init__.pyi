from pickglass.errors import PickglassError as PickglassError
from pickglass.finding import Finding as Finding
from pickglass.inspection.model import Model as Model
from pickglass.io.pictures import read_picture as read_picture
from pickglass.tasks import load as load

__version__: str
