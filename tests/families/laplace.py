"""A Laplace family, added from outside the package. Importing this file registers it."""

from scipy import stats

from uqzoo.families import LocationScale, register


class Laplace(LocationScale):
    name = "laplace"
    standard = stats.laplace()

    def pymc_distribution(self, loc, scale):
        import pymc as pm  # here, so that loading a fit and predicting need no PyMC

        return pm.Laplace.dist(loc, scale)


register(Laplace())
