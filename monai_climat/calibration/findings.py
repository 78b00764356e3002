"""From a classifier's logits to calibrated probabilities, and from those to what a draft may say of each finding."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
from scipy import optimize, special, stats

from monai_climat.data.reports.findings import abnormal
from monai_climat.data.reports.regions import Region, stated_sides, stated_zones

PRESENT = "present"
POSSIBLE = "possible"
ABSENT = "absent"
NOT_ASSESSED = "not assessed"

FEWEST_TRAINING_CASES = 5  # with fewer, a finding gets no probability
FEWEST_CASES_TO_RULE_OUT = 25
MOST_MISSED = 0.1  # the share of a finding's cases that ruling out may miss
CONFIDENCE = 0.8  # that new cases, and not only those of validation, keep within that share
LEAST_RULED_OUT = 0.2  # the share of the other studies that must be ruled out; chance alone gives MOST_MISSED

FEWEST_LOCATED_CASES = 15
LEAST_PLACES_RIGHT = 0.85
PLACE_SHARES = (0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)  # candidates for how much of a map must lie in a side or zone

SLOPE_SPREAD = 0.5  # the prior's standard deviation of a finding's log slope around the mean of them all
PRIOR_SPREAD = 3.0  # that of the mean log slope and of the intercepts, around zero


@dataclass(frozen=True)
class FindingRule:
    """How one finding's logit becomes a probability, sigmoid(slope * logit + intercept), and a statement.

    Attributes:
        assessed: false if the classifier had too few cases to learn from; the finding then has no probability.
        possible_from: the probability from which a draft names the finding.
        present_from: the probability from which it does so without a hedge.
        absent_below: the probability below which a draft rules it out; 0 if validation does not support that.
        place_shares: for each side and zone that validation supports, the share of the map that must lie there.
        cases: the number of validation cases.
    """

    name: str
    slope: float = 1.0
    intercept: float = 0.0
    assessed: bool = True
    possible_from: float = 0.5
    present_from: float = 0.5
    absent_below: float = 0.0
    place_shares: dict[str, float] = field(default_factory=dict)
    cases: int = 0

    def state(self, probability: float) -> str:
        """A probability too high to rule the finding out and too low to name it leaves it not assessed."""
        if probability >= self.present_from:
            return PRESENT
        if probability >= self.possible_from:
            return POSSIBLE
        return ABSENT if probability < self.absent_below else NOT_ASSESSED

    def places(self, region: Region) -> list[str]:
        """The side, and then the zone, that may be stated for this region."""
        return [place for place, share in region.shares.items() if share >= self.place_shares.get(place, np.inf)]


@dataclass(frozen=True)
class FindingCalibration:
    """A `FindingRule` for each of a classifier's outputs.

    Example:
        >>> truth = np.arange(200)[:, None] % 4 == 0
        >>> calibration = FindingCalibration.fit(["edema"], np.where(truth, 2.0, -2.0), truth, training_cases=[50])
        >>> [calibration.states(row) for row in calibration.probabilities(np.array([[2.0], [-2.0]]))]
        [['present'], ['absent']]
    """

    rules: tuple[FindingRule, ...]

    @property
    def findings(self) -> tuple[str, ...]:
        return tuple(rule.name for rule in self.rules)

    @classmethod
    def fit(
        cls, findings: Sequence[str], logits: np.ndarray, truth: np.ndarray, *, training_cases: Sequence[int]
    ) -> "FindingCalibration":
        """Fit on studies that the classifier did not learn from: the validation split, or out-of-fold predictions.

        Args:
            findings: the names of the classifier's outputs.
            logits: [studies, findings].
            truth: [studies, findings], boolean.
            training_cases: how many cases of each finding the classifier learned from.
        """
        logits = np.asarray(logits, dtype=np.float64)
        truth = np.asarray(truth, dtype=bool)
        assessed = np.asarray(training_cases) >= FEWEST_TRAINING_CASES
        slopes = np.ones(len(findings))
        intercepts = np.zeros(len(findings))
        if assessed.any():
            slopes[assessed], intercepts[assessed] = _fit_sigmoids(logits[:, assessed], truth[:, assessed])
        probabilities = special.expit(slopes * logits + intercepts)
        drafted = assessed & abnormal(findings)
        possible_from = _naming_threshold(probabilities[:, drafted].ravel(), truth[:, drafted].ravel())
        rules = []
        for index, name in enumerate(findings):
            absent_below = _ruling_out_threshold(probabilities[:, index], truth[:, index]) if drafted[index] else 0.0
            rule = FindingRule(
                name,
                slope=float(slopes[index]),
                intercept=float(intercepts[index]),
                assessed=bool(assessed[index]),
                possible_from=possible_from,
                absent_below=min(absent_below, possible_from),
                cases=int(truth[:, index].sum()),
            )
            rules.append(rule)
        return cls(tuple(rules))

    @classmethod
    def from_thresholds(cls, findings: Sequence[str], thresholds: Sequence[float]) -> "FindingCalibration":
        """For a classifier that has only thresholds: its probabilities stay as they are, and nothing is ruled out."""
        pairs = zip(findings, map(float, thresholds), strict=True)
        return cls(tuple(FindingRule(name, possible_from=cut, present_from=max(cut, 0.5)) for name, cut in pairs))

    def with_locations(
        self, regions: Sequence[Sequence[Region | None]], reports: Sequence[str]
    ) -> "FindingCalibration":
        """Allow each side and zone for which a finding's maps agree with enough reports.

        Args:
            regions: for each study and finding, what `find_region` gives for its map, or None.
            reports: the studies' reports. The maps must come from a model that did not learn these reports' sides.
        """
        sides = [stated_sides(report, self.findings) for report in reports]
        zones = [stated_zones(report, self.findings) for report in reports]
        rules = []
        for index, rule in enumerate(self.rules):
            own_regions = [row[index] for row in regions]
            shares = _place_shares(own_regions, [row[index] for row in sides], ["left", "right"])
            for zone in ("upper", "lower"):
                shares |= _place_shares(own_regions, [row[index] for row in zones], [zone])
            rules.append(replace(rule, place_shares=shares))
        return FindingCalibration(tuple(rules))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Calibrated probabilities [..., findings]; NaN for a finding that had too few training cases."""
        slopes = np.array([rule.slope if rule.assessed else np.nan for rule in self.rules])
        intercepts = np.array([rule.intercept for rule in self.rules])
        return special.expit(slopes * np.asarray(logits, dtype=np.float64) + intercepts)

    def stated(self, probabilities: np.ndarray) -> np.ndarray:
        """Which findings are present or possible, [..., findings]."""
        return np.asarray(probabilities) >= np.array([rule.possible_from for rule in self.rules])

    def states(self, probabilities: Sequence[float] | np.ndarray) -> list[str]:
        """The state of each finding in one study: "present", "possible", "absent" or "not assessed"."""
        return [rule.state(probability) for rule, probability in zip(self.rules, probabilities, strict=True)]

    def to_dict(self) -> dict[str, list[dict]]:
        return {"rules": [asdict(rule) for rule in self.rules]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Sequence[Mapping]]) -> "FindingCalibration":
        return cls(tuple(FindingRule(**rule) for rule in stored["rules"]))


def _fit_sigmoids(logits: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Platt scaling of every finding at once, so that a rare finding borrows its slope from the others.

    Platt's softened targets keep the probabilities off 0 and 1 when the validation cases are separated perfectly.
    """
    cases = truth.sum(axis=0)
    targets = np.where(truth, (cases + 1) / (cases + 2), 1 / (len(truth) - cases + 2))

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_slopes, intercepts = np.split(parameters, 2)
        scaled = np.exp(log_slopes) * logits
        calibrated = scaled + intercepts
        errors = special.expit(calibrated) - targets
        mean = log_slopes.mean()
        loss = (np.logaddexp(0, calibrated) - targets * calibrated).sum()
        loss += ((log_slopes - mean) ** 2).sum() / (2 * SLOPE_SPREAD**2)
        loss += (mean**2 + (intercepts**2).sum()) / (2 * PRIOR_SPREAD**2)
        slope_prior = (log_slopes - mean) / SLOPE_SPREAD**2 + mean / (PRIOR_SPREAD**2 * len(log_slopes))
        by_slope = (errors * scaled).sum(axis=0) + slope_prior
        by_intercept = errors.sum(axis=0) + intercepts / PRIOR_SPREAD**2
        return loss, np.concatenate([by_slope, by_intercept])

    count = logits.shape[1]
    bounds = [(-8, 8)] * count + [(None, None)] * count
    fitted = optimize.minimize(loss_and_gradient, np.zeros(2 * count), jac=True, method="L-BFGS-B", bounds=bounds)
    log_slopes, intercepts = np.split(fitted.x, 2)
    return np.exp(log_slopes), intercepts


def _naming_threshold(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The probability from which to name a finding for the best micro F1.

    For calibrated probabilities that is half of the best F1 that can be reached, which is steadier than the threshold
    at which validation happened to reach it.
    """
    if not truth.any():
        return 0.5
    order = np.argsort(-probabilities)
    f1 = 2 * np.cumsum(truth[order]) / (np.arange(1, len(order) + 1) + truth.sum())
    ends_tie = np.append(np.diff(probabilities[order]) < 0, True)
    return float(f1[ends_tie].max() / 2)


def _ruling_out_threshold(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The highest threshold that can be trusted to miss at most a tenth of the cases; 0 if there is none.

    A threshold at the k-th lowest of n cases misses more than a tenth of new ones with the probability
    P(Binomial(n, 0.1) < k), whatever their distribution.
    """
    cases = np.sort(probabilities[truth])
    if len(cases) < FEWEST_CASES_TO_RULE_OUT or truth.all():
        return 0.0
    risks = stats.binom.cdf(np.arange(len(cases)), len(cases), MOST_MISSED)
    threshold = cases[risks <= 1 - CONFIDENCE][-1]
    # Rounded down, so that the bundle holds no one person's probability.
    step = 10 ** (np.floor(np.log10(max(threshold, 1e-12))) - 1)
    threshold = np.floor(threshold / step * (1 - 1e-9)) * step
    return float(threshold) if (probabilities[~truth] < threshold).mean() >= LEAST_RULED_OUT else 0.0


def _place_shares(regions: list[Region | None], truth: list[str], places: list[str]) -> dict[str, float]:
    """The lowest share of a map from which these places are right often enough; nothing if there is none."""
    judged = [
        (share, place == true_place)
        for region, true_place in zip(regions, truth, strict=True)
        if region and true_place
        for place, share in region.shares.items()
        if place in places
    ]
    for least in PLACE_SHARES:
        right = [is_right for share, is_right in judged if share >= least]
        if len(right) >= FEWEST_LOCATED_CASES and np.mean(right) >= LEAST_PLACES_RIGHT:
            return dict.fromkeys(places, least)
    return {}
