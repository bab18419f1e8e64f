from . import diagnostics as diagnostics
from . import estimators as estimators
from . import model as model
from . import models as models
from . import predictive as predictive
from . import storage as storage
from . import validation as validation
from .api.advice import answer as answer
from .api.blend import Blend as Blend
from .api.blend import blend as blend
from .api.comparison import compare as compare
from .api.fit import Fit as Fit
from .api.foreign_draws import decompose as decompose
from .api.model import Model as Model
from .base.errors import InputError as InputError
from .base.errors import SamplingError as SamplingError
from .base.errors import TrustWarning as TrustWarning
from .contract.priors import Prior as Prior
from .diagnostics.report.writing import report as report
from .findings import Finding as Finding
from .inference.evidence.pymc_model import bridge_evidence as bridge_evidence
from .loading import load as load
from .models.linear.degrees import compare_degrees as compare_degrees
from .validation.calibration import calibration as calibration
from .workflow.result import Result as Result
from .workflow.run import run as run

__version__: str
