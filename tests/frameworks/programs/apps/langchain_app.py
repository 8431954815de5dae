"""A LangGraph agent, and LangChain's models and retriever."""

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.retrievers import BaseRetriever
from langchain_openai import ChatOpenAI

from .recording import (
    DOCUMENT,
    INSTRUCTIONS,
    QUESTION,
    SESSION,
    Scenario,
    get_weather,
    no_anthropic_spans,
)

MODEL = "gpt-5.4-mini"

# A program may add its callbacks and metadata.
CONFIG: dict[str, object] = {"configurable": {"thread_id": SESSION}}


class Almanac(BaseRetriever):
    def _get_relevant_documents(self, query: str, **_: object) -> list[Document]:
        return [Document(id="doc-1", page_content=DOCUMENT)]


def agent() -> None:
    graph = create_agent(ChatOpenAI(model=MODEL), tools=[get_weather])
    graph.invoke({"messages": [HumanMessage(QUESTION)]}, CONFIG)


def retrieval() -> None:
    def prompt(documents: list[Document]) -> str:
        return f"{documents[0].page_content} {QUESTION}"

    chain = Almanac() | prompt | ChatOpenAI(model=MODEL)
    chain.invoke(QUESTION, CONFIG)


def responses_stream() -> None:
    model = ChatOpenAI(model="gpt-5.6-terra", use_responses_api=True)
    list(model.stream(QUESTION, CONFIG))


def chat_flex() -> None:
    ChatOpenAI(model=MODEL, service_tier="flex").invoke(QUESTION, CONFIG)


def claude_hour_cache() -> None:
    cache_control = {"type": "ephemeral", "ttl": "1h"}
    system = [{"type": "text", "text": INSTRUCTIONS, "cache_control": cache_control}]
    model = ChatAnthropic(
        model="claude-sonnet-4-6",
        max_tokens=4096,
        thinking={"type": "enabled", "budget_tokens": 2048},
    )
    model.invoke([SystemMessage(system), HumanMessage(QUESTION)], CONFIG)


def claude_alone() -> None:
    with no_anthropic_spans():
        claude_hour_cache()


SCENARIOS: list[Scenario] = [
    agent,
    retrieval,
    responses_stream,
    chat_flex,
    claude_hour_cache,
    claude_alone,
]
