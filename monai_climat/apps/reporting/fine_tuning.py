"""What a run takes over from the trained bundle that `start_from` or `classifiers_from` names."""

from collections.abc import Sequence

from monai_climat.apps.bundle_io import read_training_settings
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.reporting.defaults import CNN_IMAGE_SIZE, encoder_options
from monai_climat.apps.reporting.predictor import Reporter
from monai_climat.apps.reporting.settings import ReportSettings
from monai_climat.data.reports.findings import FINDINGS, abnormal, finding_names
from monai_climat.errors import UserError

ENCODERS = ("classifier", "locator", "backbone")
CLASSIFIER_SETTINGS = ("findings", "classifier", "frozen", "locator", "image_size", "equalise")
GENERATOR_SETTINGS = ("backbone", "knowledge", "gating", "text_encoder", "adm", "outline", "min_count")
CLASSIFIER_TRAINING = ("classifier_epochs", "classifier_learning_rate", "classifier_weight_decay", "augmented_copies")


def load_source(given: GivenConfig[ReportSettings]) -> Reporter | None:
    """The trained model that this run builds on, if any. An override of what is kept from it is refused."""
    settings = given.settings
    if settings.start_from and settings.classifiers_from:
        raise UserError("--start_from takes the classifiers too. Leave out --classifiers_from.")
    if not (bundle := settings.start_from or settings.classifiers_from):
        return None
    source = Reporter.load(bundle, device="cpu")
    if changed := _changes_to_what_is_kept(given, source):
        option = "--start_from" if settings.start_from else "--classifiers_from"
        raise UserError(f"{option} keeps what '{changed[0]}' sets, so that cannot change. Leave it out.")
    return source


def kept_settings(settings: ReportSettings, source: Reporter) -> ReportSettings:
    """The settings, with those that the trained model fixes filled in."""
    definition = source.config.raw["network_def"]
    trained = read_training_settings(source.found)
    kept = {name: definition[name] for name in ("classifier", "locator")}
    kept["frozen"] = source.network.classifier.frozen
    kept["equalise"] = trained.get("equalise", False)
    kept["image_size"] = CNN_IMAGE_SIZE if trained["image_size"] == "auto" else trained["image_size"]
    if settings.start_from:
        kept |= {name: definition[name] for name in ("backbone", "knowledge", "gating", "adm")}
        kept["outline"] = source.config.raw["inferer"]["outline"] is not None
    needs_locator = definition["locator"] and source.network.locator is None
    if settings.start_from or not (settings.backbone or needs_locator):
        kept["pretrained"] = False  # every encoder gets trained weights, so none need be downloaded
    return settings.model_copy(update=kept)


def kept_values(settings: ReportSettings, source: Reporter) -> dict[str, object]:
    """The values of top-level ids that the trained model fixes."""
    definition = source.config.raw["network_def"]
    kept = {name: definition[name] for name in ("classifier", "locator")} | {"pretrained": settings.pretrained}
    if settings.start_from:
        names = ("backbone", "knowledge", "gating", "adm", "vocab_size", "knowledge_width")
        kept |= {name: definition[name] for name in names}
        kept |= {"outline": settings.outline, "outline_def": source.config.raw["inferer"]["outline"]}
    return kept


def kept_items(settings: ReportSettings, source: Reporter) -> dict[str, object]:
    """The trained model's preprocessing, head and, for fine-tuning, whole definition, in place of the config's."""
    raw = source.config.raw
    items = {"preprocessing": raw["preprocessing"], "patch_head": raw["network_def"].get("patch_head")}
    return items | {"network_def": raw["network_def"]} if settings.start_from else items


def output_names(findings: Sequence[str]) -> tuple[str, ...]:
    """The findings in the order of a classifier's outputs, in which "no finding" comes last."""
    return tuple(sorted(findings, key=lambda name: not abnormal([name])[0]))


def _changes_to_what_is_kept(given: GivenConfig[ReportSettings], source: Reporter) -> list[str]:
    settings = given.settings
    trained = read_training_settings(source.found)
    kept = [*CLASSIFIER_SETTINGS, *GENERATOR_SETTINGS] if settings.start_from else CLASSIFIER_SETTINGS
    changed = []
    for name in given.overridden.intersection(kept):
        values = [getattr(settings, name), trained.get(name, "auto")]
        if name in ENCODERS:
            values = [encoder_options(value, pretrained=False) for value in values]
        elif name == "findings":
            values = [output_names(finding_names(settings.findings or FINDINGS)), source.findings]
        if values[0] != values[1]:
            changed.append(name)
    if settings.classifiers_from:
        changed += given.overridden.intersection(CLASSIFIER_TRAINING)
    items = ["preprocessing", "network_def"] if settings.start_from else ["preprocessing", "augmentation"]
    items.append("patch_head")
    return sorted(changed) + [name for name in items if given.changes(name)]
