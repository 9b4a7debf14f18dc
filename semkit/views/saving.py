"""Saving a fit."""

from semkit.storage import PathLike, extension_of, write_atomically
from semkit.views.base import View
lazy from semkit.saving.document import file_of


class Saving(View):
    def save(self, path: PathLike) -> None:
        """Write a .json file for semkit.load(): the model, results and summaries, but no respondent's row."""
        extension_of(path, (".json",), "a saved fit")
        write_atomically(path, file_of(self.model, self._analysis, self._given))
