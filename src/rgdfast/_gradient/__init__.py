"""The papers' methods. Their arithmetic is compiled, from `src/_core/gradient/`.

updates          the rank-one update, the SARAH recursion and the retraction, with their equations
oja              Oja's and Krasulina's rules, and noisy Riemannian gradient descent
irsrg            the inexact Riemannian stochastic recursive gradient method
ssgd             stochastic scaled gradient descent
averaging        the mean of the later iterates
sampling         the order in which rows are drawn
ascent           the iterate of the first three, and `scaled_gradient` that of SSGD
stochastic       their budget of rows, and the exact passes that check them
"""
