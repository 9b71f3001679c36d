"""Every case of the benchmark, by name."""

import cases
import fit
import idioms

CASES = cases.CASES | idioms.CASES | fit.CASES
