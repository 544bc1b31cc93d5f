from . import models as models
from . import stats as stats
from .api import Client as Client
from .errors import BadInput as BadInput
from .errors import SitefitError as SitefitError
from .models.model import Model as Model
from .protocol.plan import Plan as Plan
from .version import __version__ as __version__
