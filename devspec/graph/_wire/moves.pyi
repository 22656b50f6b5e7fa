from typing import final

@final
class Moves: ...
