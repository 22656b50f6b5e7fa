from typing import final

@final
class Types: ...
