"""What an installed copy holds. An editable install would hide a package that the list leaves out."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_listed_packages_are_the_folders_of_the_source():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]
    found = {
        ".".join([package, *file.parent.relative_to(ROOT / folder).parts])
        for package, folder in settings["package-dir"].items()
        for pattern in ["*.py", *settings["package-data"]["*"]]
        for file in (ROOT / folder).rglob(pattern)
    }
    assert sorted(settings["packages"]) == sorted(found)
