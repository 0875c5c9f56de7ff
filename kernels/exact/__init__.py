"""The sources that give the exact gradient, for Gaussian inputs."""
