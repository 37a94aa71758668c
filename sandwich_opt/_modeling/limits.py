"""Size limits, so that a hopeless request is refused before it allocates."""

from dataclasses import dataclass

from .checks import TooLargeError


@dataclass(slots=True)
class Limits:
    """Sizes past which a request is refused. Assign to ``sandwich_opt.limits`` to raise one."""

    #: Order of a semidefinite cone, for any solver.
    psd_order: int = 500
    #: The same for interior-point solvers, whose memory grows as the fourth power of it.
    interior_psd_order: int = 100
    #: Entries in the data of one subproblem.
    subproblem_entries: int = 20_000_000
    #: Entries of a dense kernel or feature matrix.
    kernel_entries: int = 200_000_000
    #: Bytes of one input, after unpacking.
    input_bytes: int = 2 * 2**30
    #: Features of a sandwich whose certificate is ``"moments"``.
    moment_features: int = 15

    def require(self, limit: str, size: float, what: str, alternative: str) -> None:
        """Raise ``TooLargeError`` if ``size`` passes the limit of that name."""
        allowed = getattr(self, limit)
        if size > allowed:
            raise TooLargeError(
                f"{what} has size {size:,.0f}, past sandwich_opt.limits.{limit} = {allowed:,}. "
                f"{alternative}, or raise the limit."
            )


limits = Limits()
