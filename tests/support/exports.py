"""One market and one forecast, written in the layout of each exchange and library that the docs show."""

import json
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

from support.desk import HORIZONS


def stamps(hours):
    return pd.to_datetime(np.asarray(hours) * 3600, unit="s", utc=True)


def bars_of(closes):
    """Bars under their opens, as exchanges stamp them."""
    close = pd.Series(closes.values(), stamps([*closes]) - pd.Timedelta(hours=1))
    opened = close.shift(fill_value=close.iloc[0] * 0.999)
    high, low = (np.maximum(opened, close) * 1.001).round(2), (np.minimum(opened, close) * 0.999).round(2)
    return pd.DataFrame({"open": opened, "high": high, "low": low, "close": close, "volume": 3.5})


def tickers_of(bars, *names):
    """As yfinance's `download` returns them."""
    frames = {name: bars.rename(columns=str.title) / (1 + 19 * place) for place, name in enumerate(names)}
    frame = pd.concat(frames, axis=1, names=["Ticker", "Price"]).swaplevel(axis=1).sort_index(axis=1)
    return frame.rename_axis("Datetime")


def write_price_files(folder, closes):
    bars = bars_of(closes)
    seconds = [hour * 3600 - 3600 for hour in closes]
    rows = [(second, *bar) for second, bar in zip(seconds, bars.to_numpy().tolist(), strict=True)]
    klines = [[t * 10**6, *bar, (t + 3600) * 10**6 - 1, 1e5, 9, 1.5, 1e4, 0] for t, *bar in rows]
    kraken = [[t, *map(str, bar[:4]), str(bar[0]), "3.5", 9] for t, *bar in rows]
    vendor = bars.assign(date=bars.index.strftime("%Y-%m-%d %I-%p"), symbol="BTCUSD")[["date", "symbol", *bars]]
    texts = {
        "prices.csv": pd.DataFrame({"closed_at": stamps([*closes]), "close": closes.values()}).to_csv(index=False),
        "XBTUSD_60.csv": pd.DataFrame(rows).assign(trades=9).to_csv(header=False, index=False),
        "kraken.json": json.dumps({"error": [], "result": {"XXBTZUSD": kraken, "last": seconds[-1]}}),
        "Bitstamp_BTCUSD_1h.csv": "A vendor's title\n" + vendor[::-1].to_csv(index=False),
        "coinbase.json": json.dumps([[t, low, high, first, *rest] for t, first, high, low, *rest in rows[::-1]]),
        "yfinance.csv": tickers_of(bars, "BTC-USD", "ETH-USD").to_csv(),
        "tradingview.csv": bars.set_axis(seconds).assign(Plot=np.nan).to_csv(index_label="time", na_rep="NaN"),
        "bitfinex.json": json.dumps([[t * 1000, first, last, high, low, v] for t, first, high, low, last, v in rows]),
        "mt5.csv": bars.rename(columns=lambda name: f"<{name.upper()}>")
        .set_index([bars.index.strftime("%Y.%m.%d"), bars.index.strftime("%H:%M:%S")])
        .to_csv(sep="\t", index_label=["<DATE>", "<TIME>"]),
        "coingecko.json": json.dumps(
            {"prices": [[hour * 3_600_000, close] for hour, close in closes.items()], "market_caps": [[0, 1e12]]}
        ),
        "ccxt.json": json.dumps([[t * 1000, *bar] for t, *bar in rows]),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    with ZipFile(folder / "BTCUSDT-1h.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr("BTCUSDT-1h.csv", pd.DataFrame(klines).to_csv(header=False, index=False))
    bars.reset_index(names="date").to_feather(folder / "BTC_USDT-1h.feather", compression="lz4")
    with pd.ExcelWriter(folder / "book.xlsx") as book:
        pd.DataFrame({"About": ["prices"]}).to_excel(book, sheet_name="Notes")
        hourly = pd.DataFrame({"Until": stamps([*closes]).tz_localize(None), "Last": closes.values()})
        hourly.to_excel(book, sheet_name="Hourly", index=False)


def steps_of(closes, origin):
    """Every hourly step from one origin. `ds` and `cutoff` are opens without a zone, as a library echoes them."""
    hours = np.arange(1, max(HORIZONS) + 1)
    point = (closes[origin] * (1 + hours / 5000)).round(2)
    return pd.DataFrame(
        {
            "unique_id": "BTC",
            "ds": stamps(origin + hours - 1).tz_localize(None),
            "cutoff": stamps([origin - 1]).tz_localize(None)[0],
            "y": [closes[origin + hour] for hour in hours],
            "origin_at": stamps([origin])[0],
            "horizon_hours": hours,
            "predicted_price": point,
            "q10": (point * 0.99).round(2),
            "q90": (point * 1.01).round(2),
        }
    )


def write_forecast_files(folder, closes, origin, model):
    steps = steps_of(closes, origin)
    values = ["predicted_price", "q10", "q90"]

    def table(keys, *names):
        return steps[[*keys, *values]].set_axis([*keys, *names], axis=1)

    def family(name):
        return name, f"{name}-lo-80", f"{name}-hi-80"

    own, nixtla = ["origin_at", "horizon_hours"], ["unique_id", "ds"]
    amazon = {"unique_id": "item_id", "ds": "timestamp"}
    long = table(own, "NA", "0.1", "0.9").melt(own, var_name="output_type_id")
    long["output_type"] = np.where(long.output_type_id == "NA", "mean", "quantile")
    tables = {
        "forecasts.csv": table(own, *values),
        "predict.csv": table(nixtla, *family("AutoETS")).assign(Naive=closes[origin]),
        "timesfm.csv": table(nixtla, "timesfm", "timesfm-q-0.1", "timesfm-q-0.9"),
        "prophet.csv": table(["ds"], "yhat", "yhat_lower", "yhat_upper"),
        "darts.csv": table(["ds"], "close_q0.500", "close_q0.100", "close_q0.900").rename(columns={"ds": "time"}),
        "chronos.csv": table(nixtla, "predictions", "0.1", "0.9").rename(columns=amazon).assign(target_name="close"),
        "autogluon.csv": table(nixtla, "mean", "0.1", "0.9").rename(columns=amazon),
        "hub.csv": long.set_axis(["origin_date", "horizon", *long.columns[2:]], axis=1).assign(target="price"),
        "returns.csv": steps[own].join(np.log(steps[values] / closes[origin])),
        "other.csv": table(own, "mid", "low", "high").rename(columns={"origin_at": "made"}),
    }
    for name, frame in tables.items():
        frame.to_csv(folder / name, index=False)
    table([*nixtla, "cutoff", "y"], *family(model)).to_parquet(folder / "cv.parquet")
    export = table(own, "predicted_price_usd", "q10_usd", "q90_usd").assign(
        pair="BTC/USD", model_name="ensemble", source_price_usd=closes[origin], actual_target_price_usd=steps.y
    )
    both = pd.concat([export, export.assign(model_name="persistence", predicted_price_usd=closes[origin])])
    both.to_json(folder / "history.jsonl", orient="records", lines=True, date_format="iso")
