"""What a linear classifier reads from each layer."""

from encoder import Probing, views
from encoder.service.jobs import Job
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.screen import Screen


def draw(screen: Screen, job: Job) -> list[Node | None]:
    result: Probing = job.result
    chart = parts.chart(screen, "probing", lambda: views.probing(result, language=screen.language), job.started)
    return [chart if result.accuracy else None]
