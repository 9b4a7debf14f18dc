"""The version of semkit."""

VERSION = "0.1.0"
