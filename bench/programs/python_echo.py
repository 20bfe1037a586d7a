"""What python_rates.py calls, in a module that every system's workers can import."""


def echo(value: object) -> object:
    return value


class Echoer:
    def echo(self, value: object) -> object:
        return value
