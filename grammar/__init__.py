"""The Lark grammar of the model syntax, installed as `semkit.grammar`."""
