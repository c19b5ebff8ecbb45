"""Benchmarks of outgrow against XGBoost, LightGBM and CatBoost."""
