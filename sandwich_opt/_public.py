from ._sandwich.sandwich import Sandwich
from ._sandwich.slab import Slab
from ._modeling.terms import *
from ._solvers.choice import *
__all__=["Sandwich","Slab","Penalty","Bound","Constraint","get_solver"]
