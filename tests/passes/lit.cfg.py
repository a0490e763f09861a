"""Each .mlir file here is a test: its RUN lines call kiln-opt and FileCheck."""

import os
from pathlib import Path

import lit.formats

config.name = "passes"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.environment["PATH"] = os.pathsep.join([*config.tool_folders, config.environment["PATH"]])
