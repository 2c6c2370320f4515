"""Other people's modules: `observe` finds their attention, and `checks` tests a student's own.

Read them in this order: steps, products, origins, fused, watcher, first_item, observation.
"""
