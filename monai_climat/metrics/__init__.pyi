from .forecast.metric import ForecastMetric as ForecastMetric
from .report.metric import ReportMetric as ReportMetric
