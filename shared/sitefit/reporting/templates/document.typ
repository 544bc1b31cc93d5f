// Sets a document that arrives as JSON. Its words are only ever values here, and are never read as markup.
#let doc = json("document.json")
#let (brand, muted, line-colour, amber) = (rgb("#0b4a6f"), rgb("#4b5c68"), rgb("#c9d2d8"), rgb("#c98a00"))

#let text-width = 172mm

#set document(title: doc.title)
#set text(font: "Libertinus Serif", size: 10.5pt, lang: "en", region: "gb", hyphenate: false)
#set smartquote(enabled: false)
#set page(
  paper: "a4",
  margin: (x: (210mm - text-width) / 2, y: 20mm),
  header: if doc.simulated != none { align(right, text(8pt, fill: rgb("#8a5600"), strong(doc.simulated.stamp))) },
  footer: context text(8pt, fill: muted)[#doc.title #h(1fr) #counter(page).display("1 of 1", both: true)],
)
#show heading: set text(fill: brand)
#show heading: set block(above: 1.5em, below: 0.8em)
#show heading.where(level: 1): set text(15pt)
#show heading.where(level: 2): set text(12pt)

// A digest or a long name has nowhere to break, and would run out of its cell.
#let breakable(words) = words.replace(regex("\S{25,}"), found => found.text.clusters().chunks(8).map(array.join).join("\u{200B}"))

#let callout(title, words, colour) = block(
  width: 100%, inset: 8pt, fill: colour.lighten(90%), stroke: (left: 3pt + colour), breakable: words.len() > 900,
)[#strong(title) \ #words]

#let tabulate(item, titled: true) = {
  let cell(each) = if type(each) != str { text(fill: muted, emph(each.withheld)) } else if each.len() > 24 { breakable(each) } else { each }
  let padded = table.cell.with(inset: (right: 5pt, y: 3.2pt), align: top)
  let cells = (item.header.map(each => text(weight: "bold", cell(each))), ..item.rows.map(row => row.map(cell)))
  let (header, ..rows) = cells.zip(item.one_line).map(((row, is)) => if is { row } else { row.map(padded) })
  if titled { block(sticky: true, above: 1.4em, below: 0.6em, text(9.5pt, strong(item.title))) }
  set text(8.5pt * item.scale, number-width: "tabular")
  block(breakable: item.rows.len() > 8, table(
    columns: item.widths.map(width => width * 1fr),
    // A row of known height needs no measuring and no padding, which saves a third of the time and memory.
    rows: item.one_line.map(is => if is { 0.66em + 6.4pt } else { auto }),
    inset: 0pt,
    align: horizon,
    stroke: (_, y) => (bottom: if y == 0 { 0.8pt } else { 0.3pt + line-colour }),
    table.header(..header),
    ..rows.flatten(),
  ))
  if item.note != "" { block(above: 0.6em, text(fill: muted, item.note)) }
}

#let picture(item, room: text-width) = block(breakable: false, above: 1.4em, width: 100%, {
  text(9.5pt, strong(item.title))
  block(above: 0.5em, below: 0.6em, text(8.5pt, fill: muted, item.reading))
  let scale = calc.min(0.6pt, room / item.width, 205mm / item.height)
  image(item.file, width: item.width * scale, alt: item.alternative)
})

#let show-blocks(items, level) = for item in items {
  if type(item) == str { par(breakable(item)); continue }
  if item.kind == "section" { heading(level: level, item.title); show-blocks(item.blocks, level + 1) }
  if item.kind == "table" { tabulate(item) }
  if item.kind == "figure" { picture(item); if item.table != none { tabulate(item.table, titled: false) } }
  if item.kind == "gallery" { block(above: 1.4em, grid(columns: (1fr, 1fr), gutter: 14pt, ..item.figures.map(picture.with(room: (text-width - 14pt) / 2)))) }
  if item.kind == "bullets" { list(tight: false, spacing: 0.7em, ..item.points) }
  if item.kind == "callout" { callout(item.title, item.text, if item.tone == "warn" { amber } else { brand }) }
  if item.kind == "listing" { block(width: 100%, inset: 7pt, fill: luma(245), raw(item.text, block: true)) }
  if item.kind == "facts" {
    set text(9.5pt)
    table(
      columns: (1fr, 3fr), inset: (left: 0pt, y: 3.5pt), stroke: (_, _) => (bottom: 0.3pt + line-colour),
      ..item.pairs.map(((name, value)) => (strong(breakable(name)), breakable(value))).flatten(),
    )
  }
  if item.kind == "placeholder" {
    block(width: 100%, inset: 6pt, breakable: false, fill: rgb("#fffbee"), stroke: (paint: amber, dash: "dashed"), text(9.5pt)[
      #strong[For the authors to write#if item.item != "" [ (TRIPOD+AI #item.item)]:] #item.text
    ])
  }
}

#text(11pt, fill: muted, doc.subtitle)
#block(above: 0.7em, below: 1.2em, text(21pt, fill: brand, strong(breakable(doc.title))))
#if doc.simulated != none { callout(doc.simulated.title, doc.simulated.words, amber) }
#show-blocks(doc.opening, 1)
#show-blocks(doc.sections, 1)
#if doc.supplement.len() > 0 {
  pagebreak()
  text(21pt, fill: brand, strong(doc.supplement_title))
  show-blocks(doc.supplement, 1)
}
