//! A GitHub Actions workflow as a plan of steps, and running them.
