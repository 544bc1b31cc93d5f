"""Kinds of chart. They know about marks and axes, and nothing about models or sites."""
