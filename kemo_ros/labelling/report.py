"""One self-contained page that shows what the robot would remember. It has no script and fetches nothing."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from kemo_ros.data.dataset import Dataset
from kemo_ros.data.frames import Frames
from kemo_ros.events.anatomy import named_gripper
from kemo_ros.events.detector import Event, EventDetector
from kemo_ros.events.settings import AutoSettings
from kemo_ros.files import staged
from kemo_ros.labelling.episodes import EpisodeLabels
from kemo_ros.labelling.oddities import Oddity, find_oddities
from kemo_ros.labelling.signals import detector_signals
from kemo_ros.labelling.timeline import timeline
from kemo_ros.runtime.detection import Detection

_THUMBNAIL_PX = 168
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<style>
:root { color-scheme: light dark; --faint: #8884; --soft: #7c8591; --kept: #12875a; --odd: #c9520c }
body { font: 15px/1.4 system-ui, sans-serif; max-width: 1150px; margin: 24px auto; padding: 0 16px;
  overflow-wrap: anywhere }
h1 { font-size: 24px; margin: 0 } h2 { font-size: 17px; margin: 0 } p { margin: 4px 0 }
small, figcaption, .soft { color: var(--soft); font-weight: normal }
a { color: var(--odd) }
section { border: 1px solid var(--faint); border-radius: 8px; padding: 12px 16px; margin: 16px 0;
  content-visibility: auto; contain-intrinsic-size: auto 420px }
section.odd { border-left: 4px solid var(--odd) } .flag { color: var(--odd); font-weight: 600 }
svg text { font-size: 11px; text-anchor: middle; fill: var(--soft) }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5 }
.saliency, .rejected { color: var(--soft) } .g0 { color: #2f7de1 } .g1 { color: #b254d6 }
.grid { stroke: var(--faint) } .kept { color: var(--kept) } .kept text { fill: #fff; font-weight: 700 }
g path { stroke: currentColor } g circle { fill: currentColor } .rejected path { stroke-dasharray: 2 3 }
.strip { display: flex; gap: 8px; overflow-x: auto }
figure { margin: 0; flex: 0 0 168px } figcaption { font-size: 12px }
img { display: block; border-radius: 4px; margin-bottom: 2px }
</style>
"""
_LEGEND = (
    '<p><span class="saliency">━ saliency, high when still</span> &emsp; <span class="g0">━</span>'
    '<span class="g1">━ grippers</span> &emsp; <span class="kept">● keyframe</span> &emsp; '
    '<span class="rejected">• rejected candidate (point at it for the reason)</span></p>'
)


def write_report(
    path: Path, dataset: Dataset, detection: Detection, labelled: Sequence[EpisodeLabels]
) -> None:
    ranked = sorted(
        zip(labelled, find_oddities(dataset, labelled), strict=True),
        key=lambda pair: [-oddity.severity for oddity in pair[1]] + [0.0],
    )
    name = escape(dataset.root.resolve().name)
    counts = [len(labels.keyframes) for labels in labelled]
    odd = [labels.episode.index for labels, oddities in ranked if oddities]
    links = " ".join(f'<a href="#episode-{index}">{index}</a>' for index in odd)
    with staged(path) as draft, draft.open("w", encoding="utf-8", errors="replace") as page:
        page.write(
            f"{_HEAD}<title>Keyframes in {name}</title><h1>Keyframes in {name}</h1>"
            f'<p class="soft">Episodes: {len(labelled)}, at {dataset.rate_hz:g} Hz. Keyframes in each: '
            f"{min(counts)} to {max(counts)}, median {np.median(counts):g}. "
            f"Detector: {detection.settings.name}, {'with' if detection.encoder else 'without'} vision.</p>"
            f"<p>{f'Odd episodes, shown first: {links}' if odd else 'No episode stands out.'}</p>{_LEGEND}\n"
        )
        for labels, oddities in tqdm(ranked, "report", leave=False, disable=None):
            page.write(_section(dataset, detection, labels, oddities))


def _section(
    dataset: Dataset, detection: Detection, labels: EpisodeLabels, oddities: Sequence[Oddity]
) -> str:
    episode, rate_hz = labels.episode, dataset.rate_hz
    signals = detector_signals(dataset, episode)
    with Frames(dataset, episode) as frames:
        strip = "".join(
            _figure(number, event, frames.raw(event.step), rate_hz)
            for number, event in enumerate(labels.keyframes, 1)
        )
    chart = timeline(_saliency(detection, signals), _grippers(detection, signals), labels.events, rate_hz)
    flags = "".join(f'<p class="flag">{escape(oddity.text)}</p>' for oddity in oddities)
    return (
        f'<section id="episode-{episode.index}" class="{"odd" if oddities else ""}">'
        f"<h2>Episode {episode.index} <small>{episode.length / rate_hz:.1f} s · "
        f"{escape(episode.instruction)}</small></h2>"
        f'{flags}{chart}<div class="strip">{strip}</div></section>\n'
    )


def _saliency(detection: Detection, signals: np.ndarray) -> np.ndarray:
    detector: EventDetector[int] = replace(detection, encoder=None).detector(lambda _: ())
    values = []
    for index, row in enumerate(signals):
        detector.push(row, index)
        values.append(detector.saliency)
    return np.array(values)


def _grippers(detection: Detection, signals: np.ndarray) -> np.ndarray:
    if not isinstance(detection.settings, AutoSettings):
        return signals[:, [named_gripper(name) for name in detection.joint_names]]
    return signals @ detection.settings.gripper_matrix().T


def _figure(number: int, event: Event[int], images: Sequence[np.ndarray], rate_hz: float) -> str:
    return (
        f"<figure>{''.join(map(_thumbnail, images))}<figcaption>"
        f'<b class="kept">{number}</b> · frame {event.step} · {event.step / rate_hz:.1f} s<br>'
        f"{escape(event.reason)}</figcaption></figure>"
    )


def _thumbnail(image: np.ndarray) -> str:
    size = (_THUMBNAIL_PX, max(1, image.shape[0] * _THUMBNAIL_PX // image.shape[1]))
    small = cv2.cvtColor(cv2.resize(image, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)
    _, jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 75, cv2.IMWRITE_JPEG_OPTIMIZE, 1])
    return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}">'
