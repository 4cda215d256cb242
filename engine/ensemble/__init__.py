"""Groups of models with stacked weights: running, training, building and caching them."""
