"""The ways in which a played pod fails."""


class PodError(Exception):
    """The pod can't start, or one of its containers ended when it shouldn't have."""


class InitContainerFailed(PodError):
    def __init__(self, pod, container, returncode, log):
        super().__init__(f"init container {container} of {pod} exited with {returncode}:\n{log}")
        self.container = container
        self.returncode = returncode
        self.log = log
