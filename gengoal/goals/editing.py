"""A goal in words, by way of a pretrained image editor, after SuSIE."""

import os
from typing import TYPE_CHECKING

from PIL import Image

from gengoal.errors import require_range
from gengoal.goals.source import Outset
from gengoal.language.text import require_instruction

if TYPE_CHECKING:
    from gengoal.editor import Editor


class EditedGoal:
    def __init__(
        self, instruction: str, editor: "Editor | str | os.PathLike[str]", candidates: int = 4, steps: int = 20
    ) -> None:
        """`editor` is an InstructPix2Pix-style pipeline's hub id or folder, or a folder from `train_editor`."""
        require_range("the number of candidates", candidates, 1, 64)
        require_range("the number of denoising steps", steps, 1, 1000)
        self.text, self.candidates, self.steps = require_instruction(instruction), candidates, steps

        from gengoal.editor import Editor

        self.editor = editor if isinstance(editor, Editor) else Editor.load(editor)

    def propose(self, outset: Outset) -> list[Image.Image]:
        camera = outset.model.config.camera
        return [
            self.editor.edit(outset.picture, camera, self.text, self.steps, outset.chance)
            for _ in range(self.candidates)
        ]
