from . import datasets as datasets
from . import get as get
from . import io as io
from . import pl as pl
from . import r as r
from . import references as references
from . import report as report
from . import tl as tl
from .datamodel.reference import Reference as Reference
from .errors import InputError as InputError
from .tl._run import run as run

__version__: str
