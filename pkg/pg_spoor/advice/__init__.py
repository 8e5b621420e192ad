"""Index advice, from the plans of a log's statements in the application's own database."""

from pg_spoor.advice.advising import Advice, Statement, advise
from pg_spoor.advice.planner import can_explain, with_values

__all__ = ["Advice", "Statement", "advise", "can_explain", "with_values"]
