"""Lists the forms in which image processors hand images to a model.

Wherever a form allows it, the two examples get images of different sizes.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Dict, Iterator, Sequence

from compat_harness.models.inputs.settings import Form, ModelSettings, first_number
from compat_harness.models.tasks.feed import Argument, integers, ones, signal

Arguments = Dict[str, Argument]
Rows = Sequence[int]  # which of the two examples are wanted

PIXEL_ARGUMENTS = (
    "pixel_values", "image_pixel_values", "pixel_values_images", "flattened_patches",
    "image_patches", "pixel_values_videos",
)  # fmt: skip
GRID_ARGUMENTS = ("image_grid_thw", "grid_thw")
_SIDES_IF_UNSTATED = (64, 128, 224)
_MLLAMA_ASPECT_RATIO = 1  # one tile


def forms(settings: ModelSettings) -> Iterator[Form]:
    """Yield the forms that fit the model's arguments, the most particular first."""
    images = _Images.of(settings)
    if images is None:
        return
    if settings.first_taken(*GRID_ARGUMENTS):
        for patch_shape in images.patch_shapes():
            yield partial(images.as_patch_list, patch_shape)
        return
    if "image_sizes" in settings.takes:
        if settings.config.get("image_grid_pinpoints"):
            yield images.as_tiles_of_any_resolution
        yield partial(images.as_padded_to_one_size, 1)
        yield partial(images.as_padded_to_one_size, 2)  # for a model with few positions
    if settings.first_taken("spatial_shapes", "image_position_ids", "pixel_position_ids"):
        yield images.as_padded_patches
    if "aspect_ratio_ids" in settings.takes:
        yield images.as_tiles_with_aspect_ratio
    if images.name in ("flattened_patches", "image_patches"):
        yield images.as_flat_patches
    for height, width in images.whole_sizes():
        for leading in images.leading_shapes():
            yield partial(images.as_whole, (*leading, height, width))
        if "image_sizes" in settings.takes:
            yield partial(images.as_whole, (images.channels, height, width), with_sizes=True)


@dataclass(frozen=True)
class _Images:
    """What a model's config says about its images. Each `as_*` method is one form."""

    settings: ModelSettings
    name: str  # of the argument that takes the pixels
    channels: int
    patch: int  # pixels on a side
    merge: int  # patches on a side that are merged into one token

    @classmethod
    def of(cls, settings: ModelSettings) -> _Images | None:
        """Return None for a model that has no argument for pixels."""
        name = settings.first_taken(*PIXEL_ARGUMENTS)
        if name is None and settings.first_taken(*GRID_ARGUMENTS):
            name = settings.first_taken("hidden_states")  # a vision tower on its own
        if name is None:
            return None
        merge_keys = ("spatial_merge_size", "merge_kernel_size", "pooling_kernel_size")
        return cls(
            settings,
            name,
            first_number(settings.image("num_channels", "in_channels", "in_chans", default=3)),
            first_number(settings.image("patch_size", default=16)),
            first_number(settings.image(*merge_keys, default=2)),
        )

    def grid(self, row: int) -> tuple[int, int]:
        """Return the height and width, in patches, of one example's image."""
        return 2 * self.merge, (2 + 2 * row) * self.merge

    def patch_shapes(self) -> list[tuple[int, ...]]:
        """Return the shapes that one patch may have in a flat list of them."""
        channels, patch = self.channels, self.patch
        frames = first_number(self.settings.image("temporal_patch_size", default=1))
        shapes = [
            (channels * frames * patch * patch,),
            (channels * patch * patch,),
            (channels, patch, patch),
            (frames, patch, patch, channels),
            *[(width,) for width in self.settings.input_widths],
        ]
        return list(dict.fromkeys(shapes))

    def whole_sizes(self) -> list[tuple[int, int]]:
        """Return the sizes to try for a whole image. The one that the config states comes first."""
        stated = self.settings.image("image_size", "img_size", "input_size", "resolution")
        sizes = [(side, side) for side in _SIDES_IF_UNSTATED]
        if isinstance(stated, int):
            sizes.insert(0, (stated, stated))
        elif isinstance(stated, (list, tuple)) and len(stated) >= 2:
            sizes.insert(0, (stated[-2], stated[-1]))
        return list(dict.fromkeys(sizes))

    def leading_shapes(self) -> list[tuple[int, ...]]:
        """Return what may stand between the batch and the pixels: channels, tiles or frames."""
        channels = self.channels
        frames = self.settings.image("num_frames", "frames_per_clip", default=2)
        return [(channels,), (1, channels), (frames, channels), (channels, frames)]

    def as_whole(
        self, shape: tuple[int, ...], rows: Rows, *, with_sizes: bool = False
    ) -> Arguments:
        """Give every image the one size that the model takes."""
        arguments = {self.name: signal(len(rows), *shape)}
        if "high_res_pixel_values" in self.settings.takes:
            side = self.settings.config["high_res_vision_config"]["image_size"]
            arguments["high_res_pixel_values"] = signal(len(rows), self.channels, side, side)
        if with_sizes:
            arguments["image_sizes"] = integers([shape[-2:]] * len(rows))
        return arguments

    def as_patch_list(self, patch_shape: tuple[int, ...], rows: Rows) -> Arguments:
        """Put all images' patches in one list, and give each image's grid, as Qwen-VL does."""
        grids = [self.grid(row) for row in rows]
        patch_count = sum(height * width for height, width in grids)
        grid_name = str(self.settings.first_taken(*GRID_ARGUMENTS))
        arguments = {
            self.name: signal(patch_count, *patch_shape),
            grid_name: integers([[1, height, width] for height, width in grids]),
        }
        merge_name = self.settings.first_taken("image_merge_sizes", "merge_sizes")
        if merge_name:
            arguments[merge_name] = integers([self.merge] * len(rows))
        return arguments

    def as_padded_to_one_size(self, divisor: int, rows: Rows) -> Arguments:
        """Pad the images to the largest, and give each one's own size, as Pixtral does."""
        sizes = [[side * self.patch // divisor for side in self.grid(row)] for row in rows]
        return {
            self.name: signal(len(rows), self.channels, *max(sizes)),
            "image_sizes": integers(sizes),
        }

    def as_tiles_of_any_resolution(self, rows: Rows) -> Arguments:
        """Give a thumbnail and tiles for each image, and its own size, as LLaVA-NeXT does."""
        side = self.settings.image("image_size")
        resolutions = self.settings.config["image_grid_pinpoints"][:2]
        tiles = 1 + max(height * width // side**2 for height, width in resolutions)
        return {
            self.name: signal(len(rows), tiles, self.channels, side, side),
            "image_sizes": integers([resolutions[row] for row in rows]),
        }

    def as_padded_patches(self, rows: Rows) -> Arguments:
        """Give each image as its own list of patches, padded to the longest, as SigLIP 2 does."""
        grids = [self.grid(row) for row in rows]
        longest = max(height * width for height, width in grids)
        arguments = {self.name: signal(len(rows), longest, self.channels * self.patch**2)}
        positions_name = self.settings.first_taken("image_position_ids", "pixel_position_ids")
        if positions_name:
            places = [_padded(_places_in(grid), longest, [-1, -1]) for grid in grids]
            return {**arguments, positions_name: integers(places)}
        masks = [_padded([1] * (height * width), longest, 0) for height, width in grids]
        mask_name = str(self.settings.first_taken("pixel_attention_mask", "attention_mask"))
        return {**arguments, "spatial_shapes": integers(grids), mask_name: integers(masks)}

    def as_tiles_with_aspect_ratio(self, rows: Rows) -> Arguments:
        """Give a fixed number of tiles for each image, with their layout, as Mllama does."""
        side, tiles = self.settings.image("image_size"), self.settings.image("max_num_tiles")
        return {
            self.name: signal(len(rows), 1, tiles, self.channels, side, side),
            "aspect_ratio_ids": integers([[_MLLAMA_ASPECT_RATIO + row] for row in rows]),
            "aspect_ratio_mask": ones(len(rows), 1, tiles),
        }

    def as_flat_patches(self, rows: Rows) -> Arguments:
        """Give a few patches for each image, each as one vector, as Fuyu does."""
        return {self.name: signal(len(rows), 6, self.channels * self.patch**2)}


def _places_in(grid: tuple[int, int]) -> list[Any]:
    """Return the column and the row of each patch of a grid."""
    height, width = grid
    return [[column, row] for row in range(height) for column in range(width)]


def _padded(values: list[Any], length: int, filler: Any) -> list[Any]:
    return values + [filler] * (length - len(values))
