from .best_weights import BestWeightsHandler as BestWeightsHandler
from .epoch_loss import EpochLossHandler as EpochLossHandler
from .epoch_seed import EpochSeedHandler as EpochSeedHandler
from .forecast_metric import ForecastMetricHandler as ForecastMetricHandler
from .progress import ProgressHandler as ProgressHandler
from .report_metric import ReportMetricHandler as ReportMetricHandler
from .resume import ResumeHandler as ResumeHandler
from .schedule import ScheduleHandler as ScheduleHandler
