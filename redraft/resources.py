"""What a worker grants to loops. Every activity checks here, since anyone in the namespace can schedule one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from redraft import limits, sandbox
from redraft.config import Config, Workspace
from redraft.errors import InputError, suggest_name
from redraft.functions import FunctionRegistry, Functions
from redraft.providers import Models, get_default_model
from redraft.records.resources import CommandRequirement, ModelRequirement, RequiredResources
from redraft.temporal.rpc import SearchAttributes
from redraft.tools import Toolbox


@dataclass(frozen=True)
class WorkerResources:
    config: Config
    functions: FunctionRegistry
    models: Models
    toolbox: Toolbox
    search_attributes: SearchAttributes = field(default_factory=SearchAttributes)
    launched: RequiredResources | None = None
    """On an embedded worker: what its user's own loop names. It grants all of that, and nothing else."""

    @classmethod
    def from_config(cls, config: Config, functions: Functions = ()) -> Self:
        return cls(config, FunctionRegistry(config, functions), Models(config.endpoints), Toolbox(config.mcp))

    async def aclose(self) -> None:
        await self.toolbox.aclose()
        await self.models.aclose()

    def check(self, required: RequiredResources, sizes: limits.SizeLimits) -> str | None:
        """Returns the default model, if needed. Raises a RedraftError for a missing resource. Uses no network."""
        required.check_sizes(sizes)
        default = get_default_model() if any(requirement.model is None for requirement in required.models) else None
        for requirement in required.models:
            self._check_role(requirement, requirement.model or default or "", requires_price=required.prices)
        self.check_tools(required.tools)
        for command in required.commands:
            self.resolve_workspace(command)
            sandbox.check_available()
        for name in required.functions:
            self.check_function(name)
        if required.notify:
            self.check_notify(required.notify)
        return default

    def check_model(self, model: str) -> None:
        endpoint, _, repository = model.partition(":")
        if self.launched:
            self._require_launched(
                model, [requirement.model or get_default_model() for requirement in self.launched.models]
            )
        elif endpoint == "local":
            self._require_allowed(repository, "local_models", f"download {repository}")

    def check_tools(self, names: list[str]) -> None:
        self.toolbox.check(names)
        if self.launched:
            for name in names:
                server = name.partition(".")[0]
                self._require_launched(server if server in self.launched.tools else name, self.launched.tools)

    def check_function(self, name: str) -> None:
        self.functions.check(name)
        if self.launched:
            self._require_launched(name, self.launched.functions)

    def check_notify(self, name: str) -> None:
        if name not in self.config.webhooks and name not in self.functions:
            raise InputError(
                f"review.notify: the worker has no webhook or function '{name}'. "
                f"{suggest_name(name, self.config.webhooks)} Declare [webhooks.{name}] in redraft.toml."
            )
        if self.launched:
            self._require_launched(name, [self.launched.notify])

    def resolve_workspace(self, command: CommandRequirement) -> Workspace | None:
        """Also checks that the command may run at all."""
        if self.launched:
            self._require_launched(command, self.launched.commands)
        else:
            self._require_allowed(command.run, "commands", f"run `{command.run}`")
        if (name := command.workspace) is None or name in self.config.workspaces:
            return self.config.workspaces.get(name or "")
        # A project is named by its directory, which a workspace may declare.
        if declared := [item for item in self.config.workspaces.values() if str(item.path.resolve()) == name]:
            return declared[0]
        if self.launched and Path(name).is_dir():
            return Workspace(path=Path(name).resolve())
        remedy = "Name a directory that exists, or declare it" if self.launched else "Declare it"
        raise InputError(f"The worker has no workspace '{name}'. {remedy} as [workspaces.NAME] in redraft.toml.")

    def _check_role(self, requirement: ModelRequirement, model: str, *, requires_price: bool) -> None:
        try:
            self.models.check(model, temperature=requirement.temperature, attachments=requirement.attachments)
            self.check_model(model)
            if requires_price and self.models.get_max_price(model) is None:
                raise InputError(
                    f"{model} has no known price, so `max_cost_usd` could not be enforced. "
                    "Use `max_tokens`, or give its endpoint `prices` in redraft.toml."
                )
        except InputError as error:
            raise InputError(f"{requirement.location}: {error}") from None

    def _require_allowed(self, value: str, key: str, action: str) -> None:
        if not {value, "*"} & set(getattr(self.config.allow, key)):
            raise InputError(f"This worker may not {action}. Add it to `{key}` under [allow] in its redraft.toml.")

    @staticmethod
    def _require_launched(requested: object, launched: Sequence[object]) -> None:
        if requested not in launched:
            raise InputError("This worker serves only the loop that its user launched. Start yours with `redraft run`.")
