PYTHON ?= python3
BASE ?= HEAD~1
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# These two variables hold OpenBLAS to older kernels, which would flatter us.
FAIRLY := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# Every install shares the folder build/, so the kernels are compiled only once.
INSTALL := .venv/bin/pip install -q --no-build-isolation

.PHONY: demo extras test test-kernels test-sanitized test-threads test-windows test-arm check-macos \
	test-oldest test-newest lint bench bench-compare clean

demo: .venv/demo
	@$(FAIRLY) .venv/bin/python -m bench.demo

extras: .venv/demo
	@echo "Installing the file readers, plots and Dask"
	@$(INSTALL) -e ".[all]" pandas

# The workers fill the cores, so NumPy's own threads are told to sleep rather than spin between calls.
test: .venv/ready
	OPENBLAS_THREAD_TIMEOUT=4 .venv/bin/pytest -q -p xdist -n auto --maxprocesses 4

test-kernels: .venv/ready
	for kernels in $$(.venv/bin/python -c "from rgdfast import _core; print(*_core.instruction_sets())"); \
	do RGDFAST_KERNELS=$$kernels .venv/bin/pytest -q $(TESTS) || exit 1; done

test-sanitized: .venv/ready
	.ci/sanitize memory $(TESTS)

test-threads: .venv/ready
	.ci/sanitize threads $(TESTS)

test-windows:
	.ci/windows $(TESTS)

test-arm:
	.ci/arm $(TESTS)

check-macos:
	.ci/macos

test-oldest test-newest: .venv/built
	.venv/bin/python -m pip install -q uv
	.ci/neighbours $(@:test-%=%) $(TESTS)

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/cython-lint $(wildcard $(addprefix src/_core/*/,*.pyx *.pxd *.pxi))
	.venv/bin/mypy
	.venv/bin/mypy --platform win32 --follow-imports silent src/rgdfast/_system.py
	MESONPY_EDITABLE_SKIP=$(wildcard $(CURDIR)/build/cp*) PYTHONPATH=src .venv/bin/lint-imports

bench: .venv/ready
	@$(FAIRLY) .venv/bin/python -m bench.table $(ONLY)

bench-compare: .venv/ready
	.venv/bin/asv machine --yes
	$(FAIRLY) .venv/bin/asv continuous --factor 1.1 $(BASE) HEAD $(ASV)

clean:
	rm -rf .venv .asv build dist

.venv/built: pyproject.toml
	@echo "Installing the build tools in .venv"
	@test -d .venv || $(PYTHON) -m venv .venv
	@.venv/bin/python -m pip install -q "pip>=25.1"
	@.venv/bin/pip install -q --group build
	@echo "Compiling rgdfast, which is done once and can take a few minutes"
	@$(INSTALL) -e .
	@touch $@

.venv/demo: .venv/built
	@echo "Installing scikit-learn to compare with, and Pillow to read its photograph"
	@.venv/bin/pip install -q scikit-learn pillow
	@touch $@

.venv/ready: pyproject.toml
	@$(MAKE) -s .venv/built
	@echo "Installing what the tests, linters and benchmarks need"
	@.venv/bin/pip install -q --group lint
	@$(INSTALL) -e ".[test,bench]"
	@touch $@
