# Included by the top Makefile. tests/extras needs MONAI Label, ONNX, MLflow and TensorBoard.
# They go in a second environment that borrows the packages of .venv, so that all other tests run without them.

EXTRAS := .venv-label
SITE := -c "import sysconfig; print(sysconfig.get_path('purelib'))"

.PHONY: test-extras
test-extras: $(EXTRAS)/ready system-packages
	$(EXTRAS)/bin/python -c "import mlflow, monai_climat_label, monailabel.client, onnxruntime, playwright, tensorboard"
	$(EXTRAS)/bin/python -m pytest tests/extras

$(EXTRAS)/ready: .venv/developing plugins/monailabel/pyproject.toml plugins/monailabel/Makefile
	.venv/bin/python -m venv --clear --without-pip $(EXTRAS)
	echo "import site; site.addsitedir('$$(.venv/bin/python $(SITE))')" > "$$($(EXTRAS)/bin/python $(SITE))/borrowed.pth"
	$(EXTRAS)/bin/python -m monai_climat install-label
	$(EXTRAS)/bin/python -m pip install --quiet --no-warn-conflicts onnx onnxruntime onnxscript \
		mlflow-skinny sqlalchemy alembic tensorboard playwright transformers
	touch $@
