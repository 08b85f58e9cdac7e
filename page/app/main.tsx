import { type ComponentChildren, options, render } from "preact";
import { App } from "./App";
import { visible } from "./parts/words";

function withEscapes(children: ComponentChildren): ComponentChildren {
  if (typeof children === "string") return visible(children);
  return Array.isArray(children) ? children.map(withEscapes) : children;
}

// Every text passes through here, so none can hide or reorder what is around it.
const next = options.vnode;
options.vnode = (node) => {
  if (node.props?.children) node.props.children = withEscapes(node.props.children);
  next?.(node);
};

render(<App />, document.getElementById("page")!);
