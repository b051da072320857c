PYTHON ?= $(or $(shell command -v python$(file <.python-version)),python3)

BIN := .venv/bin
LOCK := requirements/lock.txt
PIP_INSTALL := $(BIN)/uv pip install --python $(BIN)/python --constraint $(LOCK)
# One worker for each of two cores. test/conftest.py shares the tests out.
TEST_ENV := HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1
WORKERS := -n 2 --dist loadgroup --no-loadscope-reorder
# The folder msg is listed so that deleting a message also rebuilds.
BUILD_INPUTS := pyproject.toml setup.py CMakeLists.txt package.xml plugin.xml scripts/executable.in $(LOCK) \
	msg $(wildcard msg/*.msg launch/*.launch.py)

.PHONY: rollout test setup lint lock lerobot test-vla openpi torchcodec
.NOTPARALLEL:

rollout: .venv/plain.done
	@$(BIN)/kemo rollout $(ARGS)

test: setup
	$(TEST_ENV) $(BIN)/pytest $(WORKERS) $(ARGS)

setup: .venv/dev.done .venv/models.done

lint: .venv/dev.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

lock: .venv/venv.done
	$(BIN)/python scripts/lock.py $(ARGS)

lerobot: .venv-lerobot/kemo.done

# The video tests run again, on the older av that LeRobot's datasets need.
test-vla: lerobot
	$(TEST_ENV) .venv-lerobot/bin/pytest $(WORKERS) test/vla test/data/test_frames.py $(ARGS)

openpi: .venv-openpi/install.done

torchcodec: .venv-lerobot/torchcodec.done

# Each step writes its .done file last, so an interrupted one runs again.
.venv/venv.done: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 12) <= sys.version_info[:2] <= (3, 14) else \
		"kemo_ros needs Python 3.12 to 3.14, not %d.%d. To get one: uv python install 3.14" % sys.version_info[:2])'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --constraint $(LOCK) --upgrade pip uv
	@touch $@

.venv/plain.done: .venv/venv.done $(BUILD_INPUTS)
	$(PIP_INSTALL) --build-constraint $(LOCK) --reinstall-package kemo_ros --editable .
	@touch $@

.venv/dev.done: .venv/venv.done $(BUILD_INPUTS)
	@rm -f .venv/plain.done
	$(PIP_INSTALL) --build-constraint $(LOCK) --reinstall-package kemo_ros --editable '.[train,convert,hardware,monitor,dev]'
	@touch .venv/plain.done $@

.venv/models.done: | .venv/dev.done
	$(BIN)/hf download facebook/dinov2-small config.json preprocessor_config.json model.safetensors
	@touch $@

# On Jazzy's Python, so that the tests cover that too. conda-forge has PyTorch for the CPU, a tenth the size of PyPI's.
.venv-lerobot/install.done: requirements/lerobot-v2.1.txt
	rm -rf .venv-lerobot
	micromamba create --yes --quiet --no-pyc --prefix $(CURDIR)/.venv-lerobot --channel conda-forge \
		python=3.12 pip 'pytorch=2.13.0=cpu_generic*' 'torchvision=0.28.0=cpu*'
	.venv-lerobot/bin/python -m pip install --no-compile --no-deps --target .venv-lerobot/v2.1 \
		--requirement $<
	@touch $@

.venv-lerobot/kemo.done: requirements/lerobot.txt .venv-lerobot/install.done $(BUILD_INPUTS) | .venv/venv.done
	$(BIN)/uv pip install --python .venv-lerobot/bin/python --build-constraint $(LOCK) --requirement $< \
		--reinstall-package kemo_ros --editable '.[vla]'
	@touch $@

# On openpi's own Python.
.venv-openpi/install.done: requirements/openpi.txt
	rm -rf .venv-openpi
	micromamba create --yes --quiet --no-pyc --prefix $(CURDIR)/.venv-openpi --channel conda-forge python=3.11 pip
	.venv-openpi/bin/python -m pip install --no-compile --requirement $<
	@touch $@

# LeRobot's fastest video decoder, for the loader's benchmark alone.
.venv-lerobot/torchcodec.done: .venv-lerobot/install.done
	rm -rf .venv-lerobot/torchcodec
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-lerobot/torchcodec --channel conda-forge ffmpeg=7
	.venv-lerobot/bin/python -m pip install --no-deps --target .venv-lerobot/torchcodec/site torchcodec==0.11.1
	@touch $@
