"""Copies OpenBLAS under a name of our own, since loaders take any loaded library of the same name.

Arguments: the system's tool for the job, `--`, the library, its copy, and on Windows an import library.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

split = sys.argv.index("--")
tool = sys.argv[1:split]
original, copy, *import_library = map(Path, sys.argv[split + 1 :])
shutil.copyfile(original, copy)

if copy.suffix == ".dll":  # it goes by its file's name, which the import library records
    exports = sorted(set(re.findall(rb"(?<=\0)scipy_\w+(?=\0)", copy.read_bytes())))
    definitions = copy.with_suffix(".def")
    definitions.write_bytes(b"\n".join([b"EXPORTS", *exports]))
    arguments = ["-m", "i386:x86-64", "-D", copy.name, "-d", definitions, "-l", *import_library]
    subprocess.run([*tool, *arguments], check=True)
elif copy.suffix == ".dylib":
    subprocess.run([*tool, "-id", f"@rpath/{copy.name}", copy], check=True)
    if sys.platform == "darwin":  # Apple's tool voids the signature, where LLVM's renews it
        subprocess.run(["codesign", "--force", "--sign", "-", copy], check=True)
else:
    subprocess.run([*tool, "--set-soname", copy.name, copy], check=True)
