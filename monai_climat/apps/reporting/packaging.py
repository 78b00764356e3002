"""What goes into a trained report bundle."""

from monai_climat.apps.bundle_io import TrainedBundle, data_format
from monai_climat.apps.config import RawConfig
from monai_climat.apps.demos import is_made_up
from monai_climat.apps.images import fit_image_profile
from monai_climat.apps.reporting.plan import ReportPlan
from monai_climat.calibration.findings import FindingCalibration
from monai_climat.inferers import ReportInferer
from monai_climat.networks import EKAGen
from monai_climat.networks.encoders.factory import offline_options

MODEL_CARD = """# Trained chest X-ray report generator

This is research software, not a medical device. Its drafts miss findings and state false ones. Do not use them to make
decisions about patients.

{facts}

It was trained and tuned on {studies:,} studies of {people}. Evaluate it on your own studies first.
The training run's summary.html has its scores.

    python -m monai.bundle run evaluating --config_file configs/evaluate.json --cohort TEST.csv --output_dir OUT
    python -m monai.bundle run inference --config_file configs/inference.json --cohort NEW.csv --output_dir OUT

The bundle holds weights, and words and sentences that several people's reports share. It holds no ids or paths. Like
any language model, it may write sentences that it learned, so train only on de-identified reports.
"""


def package(plan: ReportPlan, network: EKAGen, calibration: FindingCalibration, inferer: RawConfig) -> TrainedBundle:
    config = plan.config
    learned = plan.learned
    definition = config.literal("network_def") | {"pretrained": False}
    encoders = {
        "classifier": network.classifier.encoder,
        "locator": network.locator and network.locator.encoder,
        "backbone": network.generator and network.generator.backbone,
    }
    for name, encoder in encoders.items():
        if isinstance(definition.get(name), dict):
            definition[name].pop("weights", None)
            definition[name] |= offline_options(encoder)
    outputs = [*plan.findings, "no_finding"][: config["num_findings"]]
    vocabulary = plan.corpus.vocabulary.to_dict() if plan.corpus else None
    made_up = is_made_up(learned.rows["subject"]) or any(source.made_up for source in plan.sources)
    facts = describe_model(network, config.with_items(inferer=inferer)["inferer"])
    card = MODEL_CARD.format(
        facts="\n".join(f"    {name}: {text}" for name, text in facts.items()),
        studies=len(learned),
        people=f"{learned.rows['subject'].nunique():,} {'made-up people' if made_up else 'people'}",
    )
    return TrainedBundle(
        network=network,
        items={"network_def": definition, "preprocessing": config.literal("preprocessing"), "inferer": inferer},
        data_format={
            "inputs": {"image": data_format("image", "magnitude", ["intensity"], learned.images.shape[1:], [0, 1])},
            "outputs": {"pred": data_format("probabilities", "classification", outputs, [], [0, 1])},
        },
        card=card,
        profile=plan.init_model.profile if plan.init_model else fit_image_profile(learned),
        files={"report.json": {"vocabulary": vocabulary, "calibration": calibration.to_dict(), "made_up": made_up}},
    )


def describe_model(network: EKAGen, inferer: ReportInferer) -> dict[str, str]:
    """Facts about a model, for its card and for summary.html."""
    generator = network.generator
    size = sum(parameter.numel() for parameter in network.parameters())
    facts = {
        "Input": "one frontal chest radiograph; no earlier study and no history",
        "Network": f"{type(network).__name__}, {size:,} parameters",
    }
    if generator is None:
        return facts | {"Generator": "none; the drafts are plain sentences on the classifier's findings"}
    knowledge = "none"
    if generator.knowledge is not None:
        knowledge = f"{generator.knowledge.source.upper()}, {'gated' if generator.gating else 'not gated'}"
    decoding = f"{inferer.beams} beams" if inferer.beams > 1 else "greedy"
    return facts | {
        "Expert knowledge": knowledge,
        "Attention mask": "on" if network.adm else "off",
        "Decoding": f"{decoding}, each finding under a heading" if inferer.outline else decoding,
    }
