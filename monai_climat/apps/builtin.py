"""The built-in plugin. Everything is named by text, so that listing the choices imports nothing heavy."""

from pathlib import Path

from monai_climat.apps.bundles import shipped_model
from monai_climat.hookspecs import hookimpl


@hookimpl
def climat_importers() -> dict[str, str]:
    return {
        "oai": "monai_climat.apps.importers.oai:import_oai",
        "adni": "monai_climat.apps.importers.adni:import_adni",
        "iu_xray": "monai_climat.apps.importers.iu_xray:import_iu_xray",
        "mimic_cxr": "monai_climat.apps.importers.mimic_cxr:import_mimic_cxr",
        "r2gen": "monai_climat.apps.importers.r2gen:import_r2gen",
    }


@hookimpl
def climat_checks() -> dict[str, str]:
    return {
        "splits": "monai_climat.data.cohort.splits:check_splits",
        "images": "monai_climat.data.images.checks:check_images",
    }


@hookimpl
def climat_encoders() -> dict[str, str]:
    return {
        "tiny": "monai_climat.networks.encoders.monai_encoders:TinyEncoder",
        "shufflenet": "monai_climat.networks.encoders.shufflenet:make_shufflenet",
    }


@hookimpl
def climat_labellers() -> dict[str, str]:
    return {
        "rules": "monai_climat.data.reports.rule_labeller:RuleLabeller",
        "chexbert": "monai_climat.networks.ekagen.chexbert:CheXbertLabeller",
    }


@hookimpl
def climat_metrics() -> dict[str, str]:
    return {"no_change": "monai_climat.metrics.forecast.no_change:no_change"}


@hookimpl
def climat_models() -> dict[str, Path]:
    return {"knee_kl": shipped_model("knee_kl")}


@hookimpl
def climat_exporters() -> dict[str, str]:
    return {
        "onnx": "monai_climat.apps.forecasting.onnx_export:export_onnx",
        "dicom_sr": "monai_climat.export.structured_reports:export_structured_reports",
    }
