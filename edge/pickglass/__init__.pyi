from pickglass.errors import PickglassError as PickglassError
from pickglass.finding import Finding as Finding
from pickglass.inspection.model import Model as Model
from pickglass.io.pictures import read_picture as read_picture
from pickglass.mqtt.remote_station import RemoteStation as RemoteStation
from pickglass.tasks import load as load
from pickglass.tasks.api import evaluate as evaluate
from pickglass.tasks.api import train as train
from pickglass.training.data.arrays import Example as Example
from pickglass.training.parallel import Progress as Progress

__version__: str
