"""Objectives. Each returns per-example float32 values, which only the training step weights and averages."""
