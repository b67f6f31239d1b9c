"""A pytest plugin under which scikit-learn's own tests import our classes in place of theirs."""

import sklearn.decomposition

import rgdfast.decomposition

for name in rgdfast.decomposition.__all__:
    setattr(sklearn.decomposition, name, getattr(rgdfast.decomposition, name))
