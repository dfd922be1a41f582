from ._build import build as build
from ._calibrate import calibrate as calibrate
from ._catalogue import catalogue as catalogue
from ._catalogue import fetch as fetch
from ._load import load as load
from ._optimize import optimize as optimize
from ._summary import summary as summary
