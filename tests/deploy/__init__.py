"""Run these with scripts/test-deploy. They are a package so that `conftest` means the one in tests/e2e."""
