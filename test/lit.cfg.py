"""Configures lit. Run it on the build tree: `lit -sv build/test`."""

import os
from pathlib import Path

import lit.formats

build = Path(config.kiln_build_dir)
source = Path(__file__).parent

config.name = "Kiln"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(source)
config.test_exec_root = str(build / "test")

tool_folders = [build / "bin", config.llvm_tools_dir, Path(config.python_executable).parent]
config.environment["PATH"] = os.pathsep.join([*map(str, tool_folders), os.environ["PATH"]])
config.environment["PYTHONPATH"] = os.pathsep.join([str(build / "python"), str(source / "python")])
config.substitutions.append(("%python", config.python_executable))
config.substitutions.append(("%build", str(build)))
